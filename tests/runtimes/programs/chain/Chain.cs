// Main calls Outer, Middle and then Churn, Endless or Sort, each for half a second of CPU time.
using System;
using System.Runtime.CompilerServices;

static class Chain {
    static double Cpu() => Environment.CpuUsage.TotalTime.TotalSeconds;

    // It is called once, so with tiering it always goes on in code for on-stack replacement.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Churn(double stop) {
        long sum = 1;
        for (long step = 1; step % 100000 != 0 || Cpu() < stop; step++) sum = (sum * 31 + step) % 1009;
        return sum;
    }

    // The same, with no epilogue that would show the size of its frame.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Endless(double stop) {
        for (long step = 1, sum = 1;; step++) {
            sum = (sum * 31 + step) % 1009;
            if (step % 100000 == 0 && Cpu() > stop) Environment.Exit((int)(sum / 1009));
        }
    }

    // The library's precompiled code calls back.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Sort(double stop) {
        var numbers = new int[10000];
        for (var random = new Random(1); Cpu() < stop; Array.Sort(numbers, (a, b) => a - b))
            for (int index = 0; index < numbers.Length; index++) numbers[index] = random.Next(1000);
        return numbers[0];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Middle() => Churn(Cpu() + 0.5) + Sort(Cpu() + 0.5) + Endless(Cpu() + 0.5);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Outer() => Middle() + 1;

    static int Main() => (int)Outer();
}
