/* number_types.h: Setting types that are stored as numbers, in a field of any integer type. */
#pragma once

#include "common/core/config/setting.h"

/* Within the setting's min and max. Durations are milliseconds and sizes are bytes. */
extern const struct value_type type_integer, type_duration, type_size;
/* A rate per second, stored as a double. */
extern const struct value_type type_rate;
/* true, yes or on; false, no or off. If the setting's min and max differ, stores min for false and max for true. */
extern const struct value_type type_boolean;
/* One of the setting's choices, ignoring case, - and _. type_choice stores its index and type_word its text. */
extern const struct value_type type_choice, type_word;
