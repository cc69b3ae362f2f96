/* list.h: <sys/queue.h>, plus the loops that glibc lacks. They declare `item`, and their body may remove or free it. */
#pragma once

#include <sys/queue.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare. */
#define FOREACH_SAFE(item, first, next_of_item)                                                                        \
    for (typeof(&*(first)) item = (first), next_##item; item && (next_##item = (next_of_item), true);                  \
         item = next_##item)
/* NOLINTEND(bugprone-macro-parentheses) */

#define LIST_FOREACH_SAFE(item, head, field) FOREACH_SAFE(item, LIST_FIRST(head), LIST_NEXT(item, field))
#define TAILQ_FOREACH_SAFE(item, head, field) FOREACH_SAFE(item, TAILQ_FIRST(head), TAILQ_NEXT(item, field))
