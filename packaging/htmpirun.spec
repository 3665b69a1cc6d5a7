Name:           htmpirun
Version:        1.0.0
Release:        1%{?dist}
Summary:        MPI launcher for HTCondor's parallel universe
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(hwloc) >= 2.1
BuildRequires:  pkgconfig(jansson) >= 2.11
BuildRequires:  pkgconfig(libdw) >= 0.176
BuildRequires:  pkgconfig(libsodium) >= 1.0.16
BuildRequires:  pkgconfig(numa) >= 2.0.11
BuildRequires:  pkgconfig(pmix)
Suggests:       openmpi

%description
htmpirun takes the place of HTCondor's openmpiscript. It starts each rank of
an Open MPI, MPICH or PyTorch job inside its own slot, pinned to its own cores
beside its GPU, and needs neither ssh nor a shared file system.

Installing this package does not change how a pool behaves.

%prep
%autosetup

%build
%configure --without-static-libs --docdir=%{_docdir}/%{name}
%make_build V=1

%install
%make_install

%check
%{buildroot}%{_bindir}/htmpirun --version | grep -F %{version}

%files
%license LICENSE
%doc %{_docdir}/%{name}
%{_bindir}/htmpirun
%{_datadir}/bash-completion/completions/htmpirun
%{_datadir}/htmpirun
%{_mandir}/man1/htmpirun.1*

%changelog
* Fri Dec 25 2026 htmpirun maintainers - 1.0.0-1
- First release.
