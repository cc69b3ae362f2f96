/* error.h: A failure's message for the user and code for the caller. Owns no memory; truncates long messages. */
#pragma once

enum error_code {
    ERROR_OTHER,
    ERROR_NOT_FOUND, /* a file does not exist */
    ERROR_DAMAGED,   /* stored data is corrupt, so a retry cannot succeed */
};

struct error {
    enum error_code code;
    char text[768];
};

/* These accept a NULL error and return false, so that a failing function can end with `return error_set(...)`. */
[[gnu::format(printf, 3, 4)]] bool error_set_code(struct error *error, enum error_code code, const char *format, ...);
#define error_set(error, ...) error_set_code(error, ERROR_OTHER, __VA_ARGS__)
#define error_copy(error, cause) error_set_code(error, (cause)->code, "%s", (cause)->text)
/* Prepends "<context>: " to the current message, and keeps the code. */
[[gnu::format(printf, 2, 3)]] bool error_prefix(struct error *error, const char *format, ...);
