/* command_line.h: Table-driven parsing of the options shared by all four programs, and of each one's own. */
#pragma once

#include <stddef.h>

struct command_option {
    const char *name;     /* the long form */
    char letter;          /* or 0 */
    const char *argument; /* its name in --help, or NULL for a flag */
    const char *help;
    const char **value; /* gets the argument, or "" for a flag */
    size_t *count;      /* if set, the option may be repeated, and `value` is an array of argc items */
};

struct command_line {
    const char *program;
    const char *usage; /* what --help prints above the options */
    const struct command_option *options;
    size_t option_count;
    bool takes_operands;

    const char *config; /* set a default, or leave it NULL */
    char **operands;    /* the arguments that are not options, from any position */
    size_t operand_count;
};

/* Sets the log's program name and handles -c, -d, --help and --version (both exit 0). A usage error exits 2. */
void command_line_parse(struct command_line *line, int argc, char **argv);
/* Prints the message with a reference to --help, and exits with 2. */
[[gnu::format(printf, 2, 3), noreturn]] void command_line_fail(const struct command_line *line, const char *format,
                                                               ...);
