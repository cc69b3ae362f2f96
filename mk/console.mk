# The console's files are embedded in webr-dispatch as they are.

CONSOLE_FILES := $(sort $(wildcard $(addprefix webr-dispatch/console/*.,html css js)))
CONSOLE_OBJECT := $(call objects,webr-dispatch/console/assets.c)

# The directory's modification time changes when a file is added or removed.
$(CONSOLE_OBJECT): $(CONSOLE_FILES) webr-dispatch/console
$(CONSOLE_OBJECT) tidy/webr-dispatch/console/assets.c: SOURCE_FLAGS += -DCONSOLE_FILES='"$(notdir $(CONSOLE_FILES))"'
