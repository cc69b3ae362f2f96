#include "common/core/daemon/command_line.h"

#include <getopt.h>
#include <stdio.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum { FIRST_LONG_CODE = 256 };

[[noreturn]] static void exit_with_help_hint(const struct command_line *line)
{
    fprintf(stderr, "Try '%s --help'.\n", line->program);
    exit(2);
}

void command_line_fail(const struct command_line *line, const char *format, ...)
{
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", line->program, message.text);
    exit_with_help_hint(line);
}

static void print_help(const struct command_line *line, const struct command_option *options, size_t count)
{
    printf("%s\n\nOptions:\n", line->usage);
    for (const struct command_option *option = options; option < options + count; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->argument ? option->argument : "");
        printf("%*s %s\n", width < 28 ? 28 - width : 0, "", option->help);
    }
}

static void store_option(const struct command_option *option, const char *argument)
{
    option->value[option->count ? (*option->count)++ : 0] = option->argument ? argument : "";
}

static bool read_options(const struct command_option *options, size_t count, int argc, char **argv)
{
    AUTO_FREE struct option *long_forms = memory_new((count + 1) * sizeof *long_forms);
    AUTO_BUFFER letters = {};
    for (size_t i = 0; i < count; i++) {
        int code = options[i].letter ? options[i].letter : FIRST_LONG_CODE + (int)i;
        long_forms[i] = (struct option){options[i].name, options[i].argument != nullptr, nullptr, code};
        if (options[i].letter)
            buffer_format(&letters, "%c%s", options[i].letter, options[i].argument ? ":" : "");
    }
    int code;
    while ((code = getopt_long(argc, argv, buffer_text(&letters), long_forms, nullptr)) != -1 && code != '?')
        for (size_t i = 0; i < count; i++)
            if (long_forms[i].val == code)
                store_option(&options[i], optarg);
    return code == -1;
}

void command_line_parse(struct command_line *line, int argc, char **argv)
{
    const char *debug = nullptr, *help = nullptr, *version = nullptr;
    const struct command_option shared[] = {
        {"config", 'c', "FILE", "the configuration file", &line->config, nullptr},
        {"debug", 'd', nullptr, "log each step", &debug, nullptr},
        {"help", 'h', nullptr, "print this help", &help, nullptr},
        {"version", 0, nullptr, "print the version", &version, nullptr},
    };
    size_t count = line->option_count + COUNT_OF(shared);
    AUTO_FREE struct command_option *options = memory_new(count * sizeof *options);
    for (size_t i = 0; i < count; i++)
        options[i] = i < line->option_count ? line->options[i] : shared[i - line->option_count];
    bool is_valid = read_options(options, count, argc, argv);
    if (is_valid && help)
        print_help(line, options, count);
    else if (is_valid && version)
        printf("%s %s\n", line->program, WEBR_VERSION);
    if (!is_valid)
        exit_with_help_hint(line);
    if (help || version)
        exit(0);

    line->operands = argv + optind;
    line->operand_count = (size_t)(argc - optind);
    if (line->operand_count > 0 && !line->takes_operands)
        command_line_fail(line, "unexpected argument '%s'", line->operands[0]);
    log_set_program(line->program);
    log_set_debug(debug != nullptr);
}
