/* text_types.h: Setting types that are stored as text, in a `const char *` field unless stated otherwise. */
#pragma once

#include "common/core/config/setting.h"

/* Two names and a prefix must fit in the 255 bytes of a queue name. */
enum { MAX_NAME_SIZE = 120 };

/* type_text is any text; type_line is a single line, of at most the setting's max bytes if max is set. */
extern const struct value_type type_text, type_line;
/* A short name that is valid in a queue name, a label and a URL path. */
extern const struct value_type type_name;
/* type_event_name is one event's name; type_pattern also accepts an AMQP topic pattern. */
extern const struct value_type type_event_name, type_pattern;
/* type_code is filter or script source, with ${...} unexpanded; type_code_file reads the source from a file. */
extern const struct value_type type_code, type_code_file;
/* A path, stored as an absolute path. */
extern const struct value_type type_path;
/* Text is stored unchanged; a list or map is serialized as JSON. */
extern const struct value_type type_json;
/* type_header_name is one header name; type_headers is a map of names to values, stored as a span (see headers.h). */
extern const struct value_type type_header_name, type_headers;
