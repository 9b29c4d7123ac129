#!/bin/sh
# For dpkg and rpm, on a first install and on an upgrade.
set -e
data=/var/lib/autosign-ca

getent group autosign-ca >/dev/null || groupadd --system autosign-ca
getent passwd autosign-ca >/dev/null ||
	useradd --system --gid autosign-ca --home-dir "$data" --no-create-home --shell /usr/sbin/nologin --comment 'Autosign CA' autosign-ca

# The package does not own this folder, so no removal touches it.
if [ ! -e "$data" ]; then
	install -d -m 0700 -o autosign-ca -g autosign-ca "$data"
	echo 'Next: ca init (or ca import CADIR) --hostname NAME --listen :8141, then systemctl enable --now autosign-ca'
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	# On Debian, this wrapper honours the site's policy-rc.d.
	$(command -v deb-systemd-invoke || echo systemctl) try-restart autosign-ca.service autosign-ca-crl.service || true
fi
