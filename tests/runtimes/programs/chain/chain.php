<?php
// outer calls middle, which calls churn, for half a second of CPU time.
function churn($count) {
    for ($sum = 1; --$count > 0;) $sum = ($sum * 31 + $count) % 1009;
    return $sum;
}
function middle($count) {
    return churn($count) + 1;
}
function cpu() {
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] + $usage["ru_utime.tv_usec"] / 1e6;
}
function outer($seconds) {
    for ($stop = cpu() + $seconds; cpu() < $stop;) middle(100000);
}
outer(0.5);
