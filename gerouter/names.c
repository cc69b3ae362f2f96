#include "gerouter/names.h"

#include <stdio.h>

#include "common/core/config/load.h"
#include "common/lib/log/log.h"

int names_print(const char *config_path)
{
    struct error error;
    const struct model *model = model_read(config_path, &error);
    if (!model) {
        log_error("%s", error.text);
        return 1;
    }
    printf("---\n:gerrit:%s\n", model->gerrit_count > 0 ? "" : " []");
    for (size_t i = 0; i < model->gerrit_count; i++)
        printf("- %s\n", model->gerrits[i].name);
    printf(":broker:\n");
    for (size_t i = 0; i < model->broker_count; i++)
        printf("- %s\n", model->brokers[i].name);
    model_release(model);
    return 0;
}
