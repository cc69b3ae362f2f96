/* writer.h: streams JSON, adding commas. No I/O. Functions append member `name`, or an array element if it is NULL. */
#pragma once

#include "common/lib/base/buffer.h"

/* Begins a member, or an element if `name` is absent. The caller appends the value. */
void json_write_name(struct buffer *out, struct span name);
/* `json` may be a lone { or [, to be closed with json_write_close. */
void json_write_raw(struct buffer *out, const char *name, const char *json);
void json_write_close(struct buffer *out, const char *brackets);
/* Writes `json`, a complete value, or null if it is empty. */
void json_write_value(struct buffer *out, const char *name, struct span json);
/* Copies a member as json_next returned it: `name` is a JSON string. */
void json_write_member(struct buffer *out, struct span name, struct span json);

void json_write_text(struct buffer *out, const char *name, struct span text);
void json_write_number(struct buffer *out, const char *name, int64_t number);
void json_write_bool(struct buffer *out, const char *name, bool value);
/* These three write null for an empty or zero value. */
void json_write_text_or_null(struct buffer *out, const char *name, struct span text);
void json_write_number_or_null(struct buffer *out, const char *name, int64_t number);
void json_write_time(struct buffer *out, const char *name, int64_t wall_ms);

/* Writes an object; see headers.h. */
void json_write_headers(struct buffer *out, const char *name, struct span headers);
