# outer calls middle, which calls churn, for half a second of CPU time.
def churn(count)
  sum = 1
  sum = (sum * 31 + count) % 1009 while (count -= 1) > 0
  sum
end

def middle(count) = churn(count) + 1
def cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def outer(seconds)
  100.times { middle(10) }
  stop = cpu + seconds
  middle(100_000) while cpu < stop
end
outer(0.5)
