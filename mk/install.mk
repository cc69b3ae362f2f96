# `make install` honours PREFIX, SYSCONFDIR and DESTDIR. `make deb` builds a Debian package into build/.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr,$(PREFIX)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR = $(PREFIX)/share/doc/webr
INSTALLED_CONFIG = $(DESTDIR)$(SYSCONFDIR)/webr/webr.yaml
INSTALLED_UNITS = $(patsubst config/systemd/%,'$(DESTDIR)$(UNITDIR)/%',$(wildcard config/systemd/*.service))
EXAMPLES = $(shell find config -name systemd -prune -o -type f -printf '%P ')

.PHONY: install uninstall deb

install: all
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAMS:%=$(BUILD)/bin/%)
	for page in man/*; do install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man/man'$${page##*.} $$page || exit; done
	find $(wildcard *.md) docs -type f -exec install -D -m 644 {} '$(DESTDIR)$(DOCDIR)/{}' \;
	for file in $(EXAMPLES); do install -D -m 644 config/$$file '$(DESTDIR)$(DOCDIR)/examples/'$$file || exit; done
	ln -sfn examples '$(DESTDIR)$(DOCDIR)/config'
	install -D -m 644 config/systemd/sysusers.conf '$(DESTDIR)$(PREFIX)/lib/sysusers.d/webr.conf'
	install -D -m 644 -t '$(DESTDIR)$(UNITDIR)' config/systemd/*.service
	sed -i 's|/usr/bin/|$(PREFIX)/bin/|; s|/etc/webr/|$(SYSCONFDIR)/webr/|' $(INSTALLED_UNITS)
	test -e '$(INSTALLED_CONFIG)' || install -D -m 644 config/systemd/webr.yaml '$(INSTALLED_CONFIG)'

# Keeps the configuration and the state.
uninstall:
	rm -f $(PROGRAMS:%='$(DESTDIR)$(PREFIX)/bin/%') '$(DESTDIR)$(PREFIX)/lib/sysusers.d/webr.conf'
	rm -f $(INSTALLED_UNITS)
	for page in $(notdir $(wildcard man/*)); do rm -f '$(DESTDIR)$(PREFIX)/share/man/man'$${page##*.}/$$page; done
	rm -rf '$(DESTDIR)$(DOCDIR)'

# Built from a copy, since Debian's tools clean the tree and write beside it. The build profile lets CC be a compiler
# that dpkg did not install.
deb: dependencies-package
	$(CHECK_COMPILER)rm -rf build/deb && mkdir -p build/deb/source
	cp -r Makefile LICENSE $(wildcard *.md) common config debian docs man mk scripts $(PROGRAMS) build/deb/source
	cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL -u SANITIZE CC='$(CC)' AR='$(AR)' \
	    dpkg-buildpackage --build=binary --no-sign --build-profiles=pkg.webr.external-gcc
	cp build/deb/webr_*.deb build/
	@ls build/webr_*.deb
