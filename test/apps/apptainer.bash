# For the tests of containers.

# conda's Apptainer finds its tools on PATH. It unpacks the image, since users may not have FUSE here.
install_apptainer() {
    local host
    for host in $(hosts); do
        install /dev/stdin "$(pool root "$host")/usr/bin/apptainer" <<'SCRIPT'
#!/bin/sh
PATH=/opt/apptainer/bin:$PATH APPTAINER_UNSQUASH=1 exec /opt/apptainer/bin/apptainer "$@"
SCRIPT
    done
}
