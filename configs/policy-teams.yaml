# Several teams, each with a key of its own. The CA holds only the public halves,
# which `ca token keygen` makes. A scope is what a team may mint; a rule is what
# a name may get, whoever minted.
#
#   ca policy check --config configs/policy-teams.yaml
#   ca policy test configs/policy-teams.cases.yaml --config configs/policy-teams.yaml

jwt_token:
  secret_file: keys/platform.secret   # the key "default", for `ca token create` and provisioners
  privileged: true                    # it may grant alt names and replace
  keys:
    - id: shop
      public_key_file: keys/shop.pub
      scope:
        match: "*.shop.example.com"
        facts: {pp_role: [web, cache], pp_uuid: any}
        alt_names: ["*.shop.example.com"]
        max_validity: 2h
        replace: true                 # the team rebuilds its own hosts
    - id: data
      public_key_file: keys/data.pub
      scope:
        match: "*.data.example.com"
        facts: {pp_role: [postgres, kafka], pp_cluster: any}
        max_validity: 2h
    - id: ci
      public_key_file: keys/ci.pub
      scope:
        match: "*.ci.example.com"
        facts: {pp_role: runner}
        max_validity: 15m

allowlist:
  file: lab.conf                      # names, as in Puppet's autosign.conf

ca:
  protected: ["compiler*.example.com", puppetdb.example.com]

policy:
  otherwise: deny
  defaults:
    validators: [jwt_token]
    from: [10.0.0.0/8]
    ttl: 1y
  rules:
    - name: platform
      match: ["compiler*.example.com", puppetdb.example.com]
      action: hold
      facts: {pp_role: [compiler, puppetdb]}

    - name: shop
      match: "*.shop.example.com"
      facts: {pp_role: [web, cache], pp_department: {set: shop}, pp_uuid: any}
      alt_names: ["*.shop.example.com"]

    - name: payments                  # above `data`, which would take these names too
      match: '/pay-db\d+\.data\.example\.com/'
      action: hold
      facts: {pp_role: postgres, pp_department: {set: payments}}

    - name: data
      match: "*.data.example.com"
      facts: {pp_role: [postgres, kafka], pp_department: {set: data}, pp_cluster: any}

    - name: ci
      match: "*.ci.example.com"
      from: [10.40.0.0/16]
      facts: {pp_role: {set: runner}}
      ttl: 2d

    - name: lab                       # no token, so one network and one harmless role
      match: "*.lab.example.com"
      validators: [allowlist]
      from: [192.168.50.0/24]
      facts: {pp_role: {set: sandbox}}
      ttl: 30d
