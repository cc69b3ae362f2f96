/* names.h: lists the Gerrits and brokers in the format of the original gerouter. */
#pragma once

/* Returns the exit status. */
int names_print(const char *config_path);
