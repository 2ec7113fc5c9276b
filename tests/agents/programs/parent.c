/* Starts the program in its last argument in every way that the C library has.
 * `--user` first becomes nobody, and `--root FOLDER` enters that folder.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define IN_CHILD(call)                       \
    do {                                     \
        if (vfork() == 0) call, _exit(99);   \
        wait(&status);                       \
        printf("%s: %d\n", #call, status);   \
    } while (0)

int main(int count, char **arguments) {
    char *path = arguments[count - 1], *name = strrchr(path, '/') + 1, *words[] = {name, "x", NULL};
    int status;
    pid_t pid;
    setvbuf(stdout, NULL, _IONBF, 0);
    setenv("PATH", strndup(path, name - path), 1);
    if (strcmp(arguments[1], "--user") == 0 && (setgid(65534) || setuid(65534))) return 1;
    if (strcmp(arguments[1], "--root") == 0 && (chroot(arguments[2]) || chdir("/"))) return 1;

    IN_CHILD(execv(path, words));
    IN_CHILD(execvp(name, words));
    IN_CHILD(execve(path, words, environ));
    IN_CHILD(execvpe(name, words, environ));
    IN_CHILD(execl(path, name, "x", "y", NULL));
    IN_CHILD(execlp(name, name, NULL));
    IN_CHILD(execle(path, name, "x", NULL, environ));
    IN_CHILD(fexecve(open(path, O_RDONLY), words, environ));
    IN_CHILD(execv("/no/such/program", words));
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
    char *folder = getenv("PATH");
    IN_CHILD(execveat(open(folder, O_RDONLY), name, words, environ, 0));
    posix_spawn_file_actions_t elsewhere;
    posix_spawn_file_actions_init(&elsewhere);
    posix_spawn_file_actions_addchdir_np(&elsewhere, folder);
    if (posix_spawn(&pid, name, &elsewhere, NULL, words, environ) == 0) wait(&status);
#endif
    if (posix_spawn(&pid, path, NULL, NULL, words, environ) == 0) wait(&status);
    if (posix_spawnp(&pid, name, NULL, NULL, words, environ) == 0) wait(&status);
    printf("popen: %d\n", pclose(popen(path, "w")));
    printf("system: %d\n", system(path));
    puts("survived");
    return 0;
}
