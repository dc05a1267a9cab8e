# contrib/package lays the files out, and gives package_root and package_version.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm

Name: manifestctl
Version: %{package_version}
Release: 1
Summary: Edit, validate and watch Kubernetes static pod manifests
License: Apache-2.0
# The bundled libraries are private, so they must not be offered to other packages.
AutoReqProv: no
Conflicts: glibc < 2.28

%description
It checks and rehearses a change before the kubelet sees it, installs it
atomically, and rolls it back if the new pod fails. It brings its own Python.

%install
mkdir -p %{buildroot}
cp -a %{package_root}/. %{buildroot}

%post -p <lua>
-- A watcher that is running would go on to load parts of the new release into the old one.
if posix.access("/run/systemd/system") then
    os.execute("systemctl daemon-reload && systemctl try-restart manifestctl-watch.service")
end

%preun -p <lua>
if tonumber(arg[2]) == 0 and posix.access("/run/systemd/system") then
    os.execute("systemctl disable --now manifestctl-watch.service")
end

%files
/opt/manifestctl
/usr/bin/manifestctl
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man1/*
/usr/share/zsh/site-functions/*
