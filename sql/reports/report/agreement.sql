-- One row per judge, criterion and kind of vote (a panel's members, or trials): how far the votes on a case agree.
-- Votes agree when their verdicts do, or their labels where there is none. `kappa` is Fleiss's: 0 is chance, 1 is perfect, and
-- it is null when all votes are alike. Only outermost votes count, on cases with two or more valid ones. Variables: run.

with ballots as (
    select
        judge, criterion,
        hash(case_id) as case_key,
        split_part(vote, '=', 1) as voter,
        coalesce(verdict, label) as choice
    from votes_of(getvariable('run'))
    where regexp_full_match(vote, '(member|trial)=[^=]*') and coalesce(verdict, label) not in ('invalid', 'skipped')
),

choices as (
    select judge, criterion, voter, case_key, choice, count(*) as votes from ballots group by all
),

contested as (
    select *, sum(votes) over (partition by judge, criterion, voter, case_key) as all_votes
    from choices
    qualify all_votes > 1
),

observed as (
    select
        judge, criterion, voter,
        count(*) as cases,
        avg(commonest) as agreement,
        avg((commonest = 1)::int) as unanimous,
        avg(agreeing_pairs) as agreeing_pairs
    from (
        select
            judge, criterion, voter,
            max(votes / all_votes) as commonest,
            sum(votes * (votes - 1) / (all_votes * (all_votes - 1))) as agreeing_pairs
        from contested
        group by judge, criterion, voter, case_key
    )
    group by all
),

chance as (
    select judge, criterion, voter, sum(weight * weight) / sum(weight) ** 2 as by_chance
    from (select judge, criterion, voter, choice, sum(votes / all_votes) as weight from contested group by all)
    group by all
)

select
    judge, criterion, voter || 's' as among, cases, agreement, unanimous,
    case when by_chance < 1 - 1e-12 then (agreeing_pairs - by_chance) / (1 - by_chance) end as kappa
from observed
join chance using (judge, criterion, voter)
order by judge, criterion <> 'overall', criterion;
