/* Asks the kernel what this process has received over TCP. That shows how messages really travel,
 * whatever the MPI and the libraries below it. */
#include <dirent.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "parts.h"

/* Linux 4.1 added tcpi_bytes_received at this place, and glibc's struct tcp_info stops short of
 * it. */
struct tcp_counters {
    char earlier_fields[128];
    uint64_t bytes_received;
};

/* The bytes of an address, and how many there are. One of IPv4 counts as such even on an IPv6
 * socket. */
static size_t address_bytes(const struct sockaddr_storage *address, const void **bytes)
{
    const struct in6_addr *long_form = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (address->ss_family == AF_INET) {
        *bytes = &((const struct sockaddr_in *)address)->sin_addr;
        return sizeof(struct in_addr);
    }
    if (address->ss_family != AF_INET6)
        return 0;
    const size_t length =
        IN6_IS_ADDR_V4MAPPED(long_form) ? sizeof(struct in_addr) : sizeof *long_form;
    *bytes = long_form->s6_addr + sizeof *long_form - length;
    return length;
}

static void name_interface(int fd, char name[NAME_BYTES])
{
    struct sockaddr_storage own = {0};
    struct ifaddrs *entries = NULL;
    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0 ||
        getifaddrs(&entries) < 0)
        return;
    const void *wanted = NULL;
    const size_t length = address_bytes(&own, &wanted);
    for (const struct ifaddrs *entry = entries; entry && length > 0; entry = entry->ifa_next) {
        const void *bytes = NULL;
        if (entry->ifa_addr && address_bytes((const void *)entry->ifa_addr, &bytes) == length &&
            memcmp(bytes, wanted, length) == 0) {
            snprintf(name, NAME_BYTES, "%s", entry->ifa_name);
            break;
        }
    }
    freeifaddrs(entries);
}

static uint64_t bytes_received(int fd)
{
    struct tcp_counters counters = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &counters, &(socklen_t){sizeof counters});
    return counters.bytes_received;
}

struct traffic count_tcp_traffic(void)
{
    struct traffic traffic = {.interface = "an unknown interface"};
    uint64_t most = 0;
    int busiest = -1;
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return traffic;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        const uint64_t bytes = entry->d_name[0] == '.' ? 0 : bytes_received(fd);
        traffic.bytes += bytes;
        busiest = bytes > most ? fd : busiest;
        most = bytes > most ? bytes : most;
    }
    closedir(descriptors);
    if (busiest >= 0)
        name_interface(busiest, traffic.interface);
    return traffic;
}
