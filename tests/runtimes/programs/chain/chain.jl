# outer calls middle, which calls churn, for half a second of CPU time.
@inline mix(sum, step) = (sum * 31 + step) % 1009
@noinline function churn(count)
    sum = 1
    for step in 1:count
        sum = mix(sum, step)
    end
    sum
end
@noinline function middle(count)
    churn(count) + 1
end
@noinline function outer(seconds)
    sum, stop = 0, ccall(:clock, Clong, ()) + seconds * 1e6
    while ccall(:clock, Clong, ()) < stop
        sum += middle(100_000 + sum % 2)
    end
    sum
end
outer(0.5)
