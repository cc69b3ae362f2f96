# RABBITMQ=4.2 runs the tests and benchmarks on that release, from conda-forge, instead of Debian's 3.10.

unexport RABBITMQ

ifneq ($(filter-out 3.10,$(RABBITMQ)),)
export RABBITMQ_BIN := $(abspath build/rabbitmq-$(RABBITMQ)/bin)

dependencies-test dependencies-bench dependencies-run: $(RABBITMQ_BIN)/rabbitmq-server

$(RABBITMQ_BIN)/rabbitmq-server:
	@command -v micromamba >/dev/null || { echo "RABBITMQ=$(RABBITMQ) needs micromamba on the PATH. Install it, or" \
	    "install RabbitMQ yourself and set RABBITMQ_BIN to the directory of rabbitmq-server instead." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(dir $(@D)) --override-channels --channel conda-forge \
	    rabbitmq-server=$(RABBITMQ)
	ln -s rabbitmqctl $(@D)/rabbitmq-streams # the package does not put it on the PATH
endif
