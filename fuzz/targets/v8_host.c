/* Stands in for Node: exports V8's API, and opens the files that V8 does. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *_ZN2v82V810GetVersionEv(void) { return "13.6.233.17-node.49"; }

void _ZN2v82V823SetFlagsFromCommandLineEPiPPcb(int *count, char **arguments, bool remove) {
    if (remove && !strstr(arguments[1], "path")) *count = 1;
}

int main(void) {
    char log[8192];
    snprintf(log, sizeof log, "%s/v8.log", getenv("TRUESTACK_FOLDER"));
    if (!fopen64(log, "w") || !fopen64(log, "a") || open64(log, O_CREAT | O_RDWR, 0600) < 0) return 1;
    return 0;
}
