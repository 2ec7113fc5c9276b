// Looks for a switch of ours, and compiles methods while a file of its own is open.
using System;
using System.IO;

static class Hostile {
    static int Nest<T>(int depth) => depth == 0 ? 0 : 1 + Nest<ValueTuple<T>>(depth - 1);

    // An earlier process with this pid may have left one.
    static bool IsNew(string path) => File.GetLastWriteTimeUtc(path) > DateTime.UtcNow.AddSeconds(-2);

    static void Main() {
        Console.WriteLine(Environment.GetEnvironmentVariable("DOTNET_PerfMapEnabled") ?? "unset");
        Environment.SetEnvironmentVariable("ADDED", "later");
        foreach (string name in Environment.GetEnvironmentVariables().Keys)
            if (name == "" || name == "ADDED" || name.Contains("PerfMap")) Console.WriteLine(name);
        using (var file = File.CreateText("jit-1.dump")) file.Write(Nest<int>(60));
        Console.WriteLine(IsNew($"/tmp/jit-{Environment.ProcessId}.dump"));
        Console.WriteLine(IsNew($"/tmp/perf-{Environment.ProcessId}.map"));
        Console.WriteLine("survived");
    }
}
