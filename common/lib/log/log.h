/* log.h: one line on standard error for each call, from any thread. Control characters are escaped, so text from
 * outside cannot forge a line. A line says what happened, to which event and subscriber, and what happens next. */
#pragma once

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };

/* `program` must outlive the process's logging. */
void log_set_program(const char *program);
void log_set_json(bool is_json);
void log_set_debug(bool is_debug);
bool log_is_debug(void);

[[gnu::format(printf, 2, 3)]] void log_write(enum log_level level, const char *format, ...);

#define log_debug(...) (log_is_debug() ? log_write(LOG_LEVEL_DEBUG, __VA_ARGS__) : (void)0)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
