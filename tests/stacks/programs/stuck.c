// Gets stuck in the way that its argument names. Each way prints a line just before.
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile int ending;

static void ready(void) { write(1, "ready\n", 6); }
static void end(int signal) { ending = signal; }

KEPT static void spin(void) {
    for (ready(); !ending;) {}
}

KEPT static void read_input(void) {
    char byte;
    ready();
    if (read(0, &byte, 1) < 0) exit(3);
}

KEPT static void descend(int depth, void (*leaf)(void)) {
    volatile char room[100] = {0};
    depth ? descend(depth - 1, leaf) : leaf();
    room[0]++;
}

// Only the frame pointer tells how large this frame is.
KEPT static void variable_frame(int size, int in_read) {
    volatile char *room = alloca(size);
    room[0] = 0;
    ready();
    in_read ? read(0, (char *)room, 1) : pause();
    room[0]++;
}

KEPT static void seven_arguments(int a, int b, int c, int d, int e, int f, int g) {}

// The call is reached only through a jump table.
KEPT static void in_a_case(int which) {
    char byte;
    ready();
    switch (which) {
    case 0: seven_arguments(1, 2, 3, 4, 5, 6, 7); break;
    case 1: getpid(); break;
    case 2: read(0, &byte, 1); break;
    case 3: getppid(); break;
    case 4: getuid(); break;
    case 5: getgid(); break;
    }
}

KEPT static void await_child(void) {
    char byte;
    ready();
    if (!vfork()) _exit(read(0, &byte, 1));
}

static void *pooled(void *unused) {
    pause();
    return unused;
}

KEPT static void event_loop(void) {
    struct epoll_event event;
    pthread_t thread;
    for (int count = 0; count < 3; count++) pthread_create(&thread, NULL, pooled, NULL);
    ready();
    epoll_wait(epoll_create1(0), &event, 1, 600000);
    exit(3);
}

// Any stop would make this call fail with EINTR.
KEPT static void timed_receive(void) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){600}, sizeof(struct timeval));
    ready();
    recv(ends[0], &byte, 1, 0);
    exit(3);
}

static int has_input(void) { return poll(&(struct pollfd){0, POLLIN}, 1, 0) > 0; }

static void *drain(void *fd) {
    static char chunk[1 << 16];
    while (read(*(int *)fd, chunk, sizeof chunk) > 0) {}
    return NULL;
}

// Is mostly running, and about to make a call that a stop would cut short or make fail.
KEPT static void restless(void) {
    static char block[1 << 22];
    struct epoll_event event;
    int ends[2], poller = epoll_create1(0);
    pthread_t thread;
    pipe(ends);
    pthread_create(&thread, NULL, drain, ends);
    for (ready(); !has_input();) {
        if (write(ends[1], block, sizeof block) != sizeof block) exit(4);
        for (int count = 0; count < 100; count++)
            if (epoll_pwait2(poller, &event, 1, &(struct timespec){0, 1000}, NULL) && errno == EINTR)
                exit(3);
    }
    exit(0);
}

int main(int count, char **words) {
    const char *way = words[1];
    signal(SIGUSR1, end);
    if (!strcmp(way, "spin")) descend(atoi(words[2]), spin);
    if (!strcmp(way, "read")) descend(atoi(words[2]), read_input);
    if (!strcmp(way, "alloca-pause")) variable_frame(count * 100, 0);
    if (!strcmp(way, "alloca-read")) variable_frame(count * 100, 1);
    if (!strcmp(way, "switch")) in_a_case(count);
    if (!strcmp(way, "vfork")) await_child();
    if (!strcmp(way, "epoll")) event_loop();
    if (!strcmp(way, "receive")) timed_receive();
    if (!strcmp(way, "restless")) restless();
    return 0;
}
