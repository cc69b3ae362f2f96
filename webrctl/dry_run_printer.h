/* dry_run_printer.h: prints what a worker would do with one delivery. Scripts really run, but nothing is sent: their
 * calls are printed, and answered with 200 and an empty object. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/event/event.h"

struct dry_run_printer;

struct dry_run_printer *dry_run_printer_create(const struct model *model);
void dry_run_printer_destroy(struct dry_run_printer *printer);

void dry_run_printer_run(struct dry_run_printer *printer, const struct subscription *subscription,
                         const struct event *event);
