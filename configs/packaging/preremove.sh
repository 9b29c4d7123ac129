#!/bin/sh
# For a removal, dpkg passes "remove" and rpm 0. An upgrade leaves the services
# running. The account stays, since it owns the keys.
set -e
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl disable --now autosign-ca.service autosign-ca-crl.service || true
	fi
	;;
esac
