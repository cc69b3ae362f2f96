/* For LD_PRELOAD: delays the return of send(), as preemption does, so that the reply is there at the next read. */
#include <sys/socket.h>
#include <unistd.h>

/* With webrctl's 50 ms between requests, libcurl's 200 ms connect timer is due at the second request. */
enum { DELAY_US = 160 * 1000 };

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    ssize_t sent_size = sendto(fd, buf, n, flags, nullptr, 0);
    usleep(DELAY_US);
    return sent_size;
}
