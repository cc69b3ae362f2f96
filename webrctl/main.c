/* webrctl: the operator's command line. */
#include <locale.h>
#include <signal.h>

#include "common/core/script/pool.h"
#include "webrctl/command.h"

int main(int argc, char **argv)
{
    script_child_main(argc, argv);
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of characters */
    signal(SIGPIPE, SIG_IGN);
    return command_main(argc, argv);
}
