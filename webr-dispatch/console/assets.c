#include "webr-dispatch/console/assets.h"

/* Pairs of NUL-terminated strings (file name, contents), terminated by an empty name. */
extern const char assets_bundle[];

__asm__(".pushsection .rodata\n"
        ".globl assets_bundle\n"
        "assets_bundle:\n"
        ".irp name, " CONSOLE_FILES "\n"
        ".asciz \"\\name\"\n"
        ".incbin \"webr-dispatch/console/\\name\"\n"
        ".byte 0\n"
        ".endr\n"
        ".byte 0\n"
        ".popsection\n");

struct span assets_find_file(const char *name)
{
    for (const char *entry = assets_bundle; *entry;) {
        struct span text = span_of(entry + strlen(entry) + 1);
        if (strcmp(entry, name) == 0)
            return text;
        entry = text.data + text.size + 1;
    }
    return SPAN_ABSENT;
}
