// Ways for a profiled program to behave. Usage: subject MODE [ARGUMENT...]
// All work is measured in CPU time, so that a busy machine changes no count.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char **arguments;
static volatile unsigned long sink;
static volatile sig_atomic_t received[NSIG];
static sem_t named;

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) static void burn(long us) {
    for (long end = cpu_us() + us; cpu_us() < end;)
        for (int i = 0; i < 50000; i++) sink += i;
}

__attribute__((noipa)) static void *work(void *ms) {
    burn(1000 * (long)ms);
    sink++;
    return NULL;
}

static pthread_t start(void *(*function)(void *), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, (void *)argument);
    return thread;
}

static void ready(void) { printf("%d\n", getpid()), fflush(stdout); }

static int stdin_is_open(void) { return poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) <= 0; }

static void *named_work(void *ms) {
    pthread_setname_np(pthread_self(), "worker");
    return work(ms);
}

static void *idle(void *unused) {
    pthread_setname_np(pthread_self(), "idle");
    sem_post(&named);
    for (;;) pause();
}

static void start_idlers(long count) {
    for (long i = 0; i < count; i++) start(idle, 0);
    for (long i = 0; i < count; i++) sem_wait(&named);
}

static void *late_work(void *ms) {
    usleep(800000);
    return named_work(ms);
}

static void *exec_spin(void *unused) {
    execl(arguments[0], arguments[0], "spin", "200", NULL);
    abort();
}

// Given the first thread, it says that the program is ready once that has gone.
static void *serve(void *leaving) {
    pthread_setname_np(pthread_self(), "server");
    sem_post(&named);
    if (leaving) pthread_join((pthread_t)leaving, NULL), ready();
    while (stdin_is_open()) work((void *)5);
    exit(0);
}

// Each thread starts the next, so that at any moment some are new.
static void *relay(void *unused) {
    pthread_detach(pthread_self());
    work((void *)10);
    if (!stdin_is_open()) exit(0);
    start(relay, 0);
    return NULL;
}

static void count(int number) { received[number]++; }

// Prints how often the signal came, once no more are on their way.
static int count_signals(int number) {
    sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
    work((void *)200);
    ready();
    while (!received[number]) burn(1000);
    for (int i = 0; i < 30; i++) usleep(10000);
    printf("%d\n", received[number]);
    return 7;
}

static int signal_storm(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = count}, NULL);
    for (int i = 0; i < 1000; i++) raise(SIGRTMIN), raise(SIGTRAP), burn(100);
    return received[SIGRTMIN] != 1000 || received[SIGTRAP] != 1000;
}

// Fails if a wait is ever interrupted. Its children's SIGCHLD is ignored, as by default.
static int event_loop(void) {
    int poller = epoll_create1(0), failures = 0;
    struct epoll_event event;
    for (int i = 0; i < 1200; i++) {
        if (i % 200 == 0 && !fork()) usleep(5000), _exit(0);
        for (long end = cpu_us() + 200; cpu_us() < end;) {}
        failures += epoll_wait(poller, &event, 1, 1) < 0;
    }
    return failures > 0;
}

// Fails unless one write takes all of a large buffer, and the reader gets exactly those bytes.
// With `interrupted`, a handler must cut it short, at the count that the reader gets.
static int large_write(int interrupted) {
    static unsigned char data[64 << 20], chunk[1 << 14];
    int ends[2], answer[2];
    long total = 0, got;
    for (size_t i = 0; i < sizeof data; i++) data[i] = i % 251;
    if (pipe(ends) || pipe(answer)) return 2;
    if (!fork()) {
        close(ends[1]);
        for (; (got = read(ends[0], chunk, sizeof chunk)) > 0; total += got) {
            if (memcmp(chunk, data + total, got)) _exit(1);
            if (total >> 20 != (total + got) >> 20)
                kill(getppid(), interrupted && total >> 20 == 40 ? SIGUSR1 : SIGWINCH);
        }
        _exit(write(answer[1], &total, sizeof total) < 0);
    }
    close(ends[0]), close(answer[1]);
    signal(SIGUSR1, count);
    long written = write(ends[1], data, sizeof data);
    close(ends[1]);
    if (read(answer[0], &total, sizeof total) <= 0 || total != written) return 1;
    return interrupted ? written >> 20 != 41 : written != sizeof data;
}

static int handler_interrupts(void) {
    struct epoll_event event;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESTART}, NULL);
    ualarm(50000, 50000);
    return !(epoll_wait(epoll_create1(0), &event, 1, 20000) < 0 && errno == EINTR);
}

// Not in argv: a random gap lies before that, and a stack copy stops at an untouched page.
static void work_under_a_mark(long milliseconds) {
    volatile struct { char text[24]; volatile void *address; } mark = {"a mark on the stack", &mark};
    work((void *)milliseconds);
    sink += mark.text[0];
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    long number = argc > 2 ? atol(argv[2]) : 0;
    arguments = argv;
    sem_init(&named, 0, 0);
    if (!strcmp(mode, "spin")) work((void *)number);
    if (!strcmp(mode, "mark")) work_under_a_mark(number);
    if (!strcmp(mode, "tree")) {
        if (!fork()) work((void *)200), exec_spin(NULL);
        pthread_t thread = start(named_work, 300);
        work((void *)200);
        pthread_join(thread, NULL);
        wait(NULL);
    }
    if (!strcmp(mode, "thread-exec")) start(exec_spin, 0), pause();
    if (!strcmp(mode, "idle")) {
        start_idlers(number);
        pthread_join(start(late_work, 300), NULL);
    }
    if (!strcmp(mode, "serve")) {
        start_idlers(number);
        if (argc > 3) start(serve, (long)pthread_self()), pthread_exit(NULL);
        pthread_setname_np(pthread_self(), "server");
        start(serve, 0), sem_wait(&named), ready();
        serve(NULL);
    }
    if (!strcmp(mode, "churn")) {
        start_idlers(number);
        start(relay, 0), ready(), pause();
    }
    if (!strcmp(mode, "library")) {
        work((void *)100);
        double (*cosine)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "cos");
        for (long end = cpu_us() + 200000; cpu_us() < end;)
            for (int i = 0; i < 10000; i++) sink += cosine(i);
    }
    if (!strcmp(mode, "die")) work((void *)200), raise(number);
    if (!strcmp(mode, "count")) return count_signals(number);
    if (!strcmp(mode, "storm")) return signal_storm();
    if (!strcmp(mode, "epoll")) return event_loop();
    if (!strcmp(mode, "write")) return large_write(0);
    if (!strcmp(mode, "cut-write")) return large_write(1);
    if (!strcmp(mode, "alarm")) return handler_interrupts();
    return 0;
}
