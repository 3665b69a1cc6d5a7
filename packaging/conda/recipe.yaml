# Builds the source tree that holds this file. docs/installing.md has the commands.
context:
  # A recipe can read a file only under --experimental, so the command passes VERSION's text in.
  version: ${{ env.get("HTMPIRUN_VERSION") }}

package:
  name: htmpirun
  version: ${{ version }}

source:
  path: ../..

build:
  skip: not linux
  script:
    - autoconf --force
    # conda-forge's libpmix has no headers.
    - ./configure --prefix="$PREFIX" --without-static-libs --without-pmix
    - make -j"$CPU_COUNT" install

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - autoconf
    - make
    - pkg-config
  host:
    - elfutils >=0.176
    - jansson >=2.11
    - libgcrypt-devel >=1.8.5
    - libhwloc >=2.1
    - libnuma >=2.0.11
    - libsodium >=1.0.16
    # elfutils' and hwloc's pkg-config files name these.
    - bzip2
    - liblzma-devel
    - libxml2-devel
    - zlib
    - zstd
  ignore_run_exports:
    from_package: [bzip2, liblzma-devel, libxml2-devel, zlib, zstd]

tests:
  - script:
      - htmpirun --version | grep -F ${{ version }}
      - test "$(timeout 60 htmpirun --mpi none -n 1 echo launched)" = launched

about:
  summary: MPI launcher for HTCondor's parallel universe
  license: Apache-2.0
  license_file: LICENSE
