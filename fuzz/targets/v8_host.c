/* Stands in for Node: exports V8's API, and copies its input to the log that it is told to write. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *log_path = "/dev/null";

const char *_ZN2v82V810GetVersionEv(void) { return "13.6.233.17-node.49"; }

void _ZN2v82V823SetFlagsFromCommandLineEPiPPcb(int *count, char **arguments, bool remove) {
    if (strncmp(arguments[1], "--logfile=", strlen("--logfile=")) == 0)
        log_path = strchr(arguments[1], '=') + 1;
    if (remove && !strstr(arguments[1], "path")) *count = 1;
}

int main(void) {
    struct stat status;
    getenv("NODE_OPTIONS");
    FILE *log = fopen(log_path, "w");
    if (!log || fstat(fileno(log), &status) || !fdopen(open("/dev/null", O_RDONLY), "r")) return 1;
    for (int byte; (byte = getchar()) != EOF;)
        if (fputc(byte, log) == '\n') fflush(log);
    fclose(log);
    return execlp("true", "true", NULL);
}
