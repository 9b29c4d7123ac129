# For nfpm. build.sh runs it in the folder that it also archives.
name: autosign
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: Autosign CA
homepage: https://github.com/autosignca/autosign-ca
license: Apache-2.0
description: Policy executable that has Puppet Server sign nodes on single-use tokens
umask: 0o022
rpm: {buildhost: localhost}
contents:
  - {src: autosign, dst: /usr/bin/autosign}
  - {src: autosign-validator, dst: /usr/bin/autosign-validator}
  - {src: man/autosign*.1.gz, dst: /usr/share/man/man1/}
  - {src: completions/autosign.bash, dst: /usr/share/bash-completion/completions/autosign}
  - {src: completions/autosign.fish, dst: /usr/share/fish/vendor_completions.d/}
  - {src: completions/autosign.zsh, dst: /usr/share/zsh/vendor-completions/_autosign, packager: deb}
  - {src: completions/autosign.zsh, dst: /usr/share/zsh/site-functions/_autosign, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/autosign/copyright}
  - {src: docs, dst: /usr/share/doc/autosign/docs, type: tree}
  - {src: configs/autosign.conf, dst: /usr/share/doc/autosign/configs/}
