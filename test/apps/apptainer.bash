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

# An image that holds the probe, its own copy of Open MPI 4.1, a C library and a shell.
build_probe_image() {
    as_user sh -ec 'mkdir -p image/opt image/etc
        cp probe image/opt/a.out
        cp -a /opt/ompi4 image/opt/
        cp --parents --dereference /bin/sh /lib64/ld-* /lib/*/lib[cm].so.6 /lib/*/libdl.so.2 \
            /lib/*/libpthread.so.0 /lib/*/librt.so.1 /lib/*/libutil.so.1 image
        touch image/etc/passwd image/etc/group image/etc/hosts
        apptainer --quiet build image.sif image'
}
