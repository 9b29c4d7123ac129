# One team and one secret. A token admits a node, and the node's name decides its role.
#
#   ca policy check --config configs/policy-small.yaml
#   ca policy test configs/policy-small.cases.yaml --config configs/policy-small.yaml

jwt_token:
  secret_file: token.secret   # beside this file, and out of version control

policy:
  otherwise: hold             # any other name waits for an operator
  defaults:
    validators: [jwt_token]
  rules:                      # the first rule that matches the name decides
    - name: retired
      match: "**.old.example.com"
      action: deny

    - name: web
      match: "web*.example.com"
      # The list is closed: a request with any other fact is refused.
      facts: {pp_role: [web, proxy], pp_environment: {set: production}, pp_uuid: any}
      alt_names: ["*.web.example.com"]

    - name: databases
      match: '/db\d+\.example\.com/'
      action: hold            # a valid token, and then a person
      facts: {pp_role: {set: db}}
