name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A new advisory can fail code that nobody changed.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  # .ci/run installs Debian's Puppet, then runs make lint, test, demo and e2e.
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: golang:1.26-bookworm
      options: --init
    env:
      # In the container, git distrusts a checkout that the runner's account owns.
      GOFLAGS: -buildvcs=false
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: .ci/run

  vulncheck:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          check-latest: true
      - run: make vulncheck
