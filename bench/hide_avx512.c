/* Makes every program believe that the CPU has AVX2 and no AVX-512, at full speed. Linux turns
 * CPUID into a fault, which is answered here. Give it as LD_AUDIT, to be ahead of a program's own
 * choice of functions, and as LD_PRELOAD, to keep threads from blocking the signal. */
#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CANNOT_HIDE 126 /* an exit status */
#define FLOAT16_BIT (1U << 23)
#define AMX_BIT (1U << 24)
#define CPUID "\x0f\xa2"

static void answer(int number, siginfo_t *info, void *context)
{
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *instruction;
    memcpy((void *)&instruction, &r[REG_RIP], sizeof instruction);
    if (info->si_code != SI_KERNEL || memcmp(instruction, CPUID, 2) != 0) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = (unsigned)r[REG_RAX], part = (unsigned)r[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && part == 0) {
        b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL |
               bit_AVX512IFMA);
        c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
               bit_AVX512VPOPCNTDQ);
        d &= ~(FLOAT16_BIT | AMX_BIT);
    }
    r[REG_RAX] = leaf == 7 && part == 1 ? 0 : a; /* VNNI for AVX2, and bfloat16 */
    r[REG_RBX] = b;
    r[REG_RCX] = c;
    r[REG_RDX] = d;
    r[REG_RIP] += 2;
}

unsigned la_version(unsigned version)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) != 0)
        _exit(CANNOT_HIDE);
    return version;
}

int mask_others(int how, const sigset_t *wanted, sigset_t *before) __asm__("pthread_sigmask");
int mask_others(int how, const sigset_t *wanted, sigset_t *before)
{
    int (*real)(int, const sigset_t *, sigset_t *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_sigmask");
    sigset_t allowed;
    if (wanted) {
        allowed = *wanted;
        sigdelset(&allowed, SIGSEGV);
    }
    return real(how, wanted ? &allowed : NULL, before);
}
#endif
