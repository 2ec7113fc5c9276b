# Looks for a switch or a descriptor of ours, and then closes ours while it compiles.
file = open("own.txt", "w")  # before the child, whose pipe is closed in the background
println(fd(file))
println(get(ENV, "ENABLE_JITPROFILING", "unset"), " ", occursin("JITPROFILING", read(`env`, String)))
compile(index) = Base.invokelatest(eval(:(x -> x * $index % 7)), 5)
total = sum(compile, 1:10)
foreach(number -> ccall(:close, Cint, (Cint,), number), 1024:1030)
print(file, total + sum(compile, 1:10))
close(file)
println("survived")
