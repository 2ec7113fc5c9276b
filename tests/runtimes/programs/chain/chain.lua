-- outer calls middle, which calls churn, for half a second of CPU time.
local function churn(count)
  local sum = 1
  for step = 1, count do sum = (sum * 31 + step) % 1009 end
  return sum
end
local function middle(count) return churn(count) + 1 end
local function outer(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do middle(100000) end
end
outer(0.5)
