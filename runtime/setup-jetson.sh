#!/bin/bash
# Install or upgrade edgefish as a service on a Jetson with JetPack 6.1 or later: sudo runtime/setup-jetson.sh
# The site file, the secrets and the results are never replaced.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
fail() { echo "Error: $*" >&2; exit 2; }

[[ -f /etc/nv_tegra_release ]] || fail "This is not a Jetson. For other Linux machines, see docs/jetson.md."
[[ $EUID == 0 ]] || fail "Run it with sudo."
read -r release revision <<<"$(sed -n '1s/^# R\([0-9]*\).*REVISION: \([0-9]*\).*/\1 \2/p' /etc/nv_tegra_release)"
((release * 100 + revision >= 3604)) || fail "This Jetson runs Jetson Linux $release.$revision. Flash JetPack 6.1 or later."
cuda=$((release == 36 ? 12 : 13))

apt-get update
apt-get install -y python3-venv gstreamer1.0-tools gstreamer1.0-plugins-{base,good,bad} nvidia-l4t-gstreamer
has_tensorrt() { /usr/bin/python3 -c "import tensorrt"; }
has_tensorrt 2>/dev/null || apt-get install -y nvidia-jetpack
has_tensorrt 2>/dev/null || apt-get install -y nvidia-l4t-dla-compiler  # JetPack 6 can leave out a library of it
has_tensorrt || fail "TensorRT does not load. Repair JetPack, and run this again."

# TensorRT comes from JetPack, so the environment must see the system's packages.
/usr/bin/python3 -m venv --system-site-packages /opt/edgefish
/opt/edgefish/bin/pip install --upgrade pip
/opt/edgefish/bin/pip install "$(dirname "$here")[tensorrt,serve]" "cuda-bindings==$cuda.*"
ln -sf /opt/edgefish/bin/edgefish /usr/local/bin/edgefish

id edgefish &>/dev/null || useradd --system --user-group --home-dir /var/lib/edgefish --shell /usr/sbin/nologin edgefish
for group in video render; do
    if getent group $group >/dev/null; then usermod --append --groups $group edgefish; fi
done

install -d /etc/edgefish
[[ -e /etc/edgefish/site.toml ]] || install -m 640 -g edgefish "$here/site.example.toml" /etc/edgefish/site.toml
if [[ ! -e /etc/edgefish/secrets.env ]]; then
    token=$(/usr/bin/python3 -c "import secrets; print(secrets.token_urlsafe(18))")
    (umask 077 && printf 'EDGEFISH_TOKEN=%s\n#CAMERA_PASSWORD=\n' "$token" >/etc/edgefish/secrets.env)
fi

install -m 644 "$here"/edgefish{.service,-report.service,-report.timer} /etc/systemd/system/
systemctl daemon-reload
systemctl try-restart --no-block edgefish

cat <<END
Installed. Next:
  1. Copy your model to /etc/edgefish/fish.edgefish
  2. Name your cameras in /etc/edgefish/site.toml, and their password in /etc/edgefish/secrets.env
  3. sudo systemctl enable --now --no-block edgefish edgefish-report.timer
END
