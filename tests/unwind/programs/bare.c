/* Small enough to keep as a fixture: no C library, and a signal trampoline without CFI, as in musl. */
#define APART __attribute__((noinline, noclone))

#if defined(__x86_64__)
enum { SIGACTION = 13, KILL = 62, GETPID = 39, EXIT = 60 };
__asm__(".globl _start\n.type _start, @function\n_start: .cfi_startproc\n.cfi_undefined rip\n"
        "xor %ebp, %ebp\ncall entry\nhlt\n.cfi_endproc\n.size _start, .-_start\nnop\n"
        ".type __restore_rt, @function\n__restore_rt: mov $15, %rax\nsyscall\n"
        ".size __restore_rt, .-__restore_rt");
static long call(long number, long a, long b, long d) {
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(0), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}
#else
enum { SIGACTION = 134, KILL = 129, GETPID = 172, EXIT = 93 };
__asm__(".globl _start\n.type _start, @function\n_start: .cfi_startproc\n.cfi_undefined x30\n"
        "mov x29, 0\nbl entry\nbrk 0\n.cfi_endproc\n.size _start, .-_start\nnop\n"
        ".type __restore_rt, @function\n__restore_rt: mov x8, 139\nsvc 0\n"
        ".size __restore_rt, .-__restore_rt");
static long call(long number, long a, long b, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                  x2 __asm__("x2") = 0, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}
#endif

void __restore_rt(void);
static volatile long sink;

APART static long leaf(long value) { return sink += value; }

APART static void allocates(int size) {
    volatile char *bytes = __builtin_alloca(size);
    bytes[0] = leaf(size);
    sink += bytes[0];
}

APART static void handles(int number) {
    allocates(30 + number);
    sink++;
}

APART static long raises(void) { return call(KILL, call(GETPID, 0, 0, 0), 10, 0); }

APART void begins(void) { sink++; }

APART static long recurses(int depth) {
    long below = depth ? recurses(depth - 1) : raises();
    sink += below;
    return below + depth;
}

void entry(void) {
    static void *action[] = {handles, (void *)0x04000000, __restore_rt, 0};
    call(SIGACTION, 10, (long)action, 8);
    begins();
    call(EXIT, recurses(2) < 0, 0, 0);
}
