#!/usr/bin/env escript
%% outer calls middle, which calls churn, for half a second of CPU time.
-module(chain).
-mode(compile).
-export([main/1]).

churn(0, Sum) -> Sum;
churn(Count, Sum) -> churn(Count - 1, (Sum * 31 + Count) rem 1009).

middle(Count) -> churn(Count, 1) + 1.

outer(Stop) ->
    middle(100000),
    case cpu() < Stop of
        true -> outer(Stop);
        false -> done
    end.

cpu() -> element(1, statistics(runtime)).

main(_) ->
    done = outer(cpu() + 500),
    ok.
