-- One row per judge and criterion of a run that has been calibrated. Variables: run.

select judge, criterion, measure, uncorrected, corrected, corrected_low, corrected_high, labelled, kappa
from calibrations
-- A run that was removed may have left its id to another.
semi join runs on runs.run_id = calibrations.run_id and calibrated_at >= started_at
where run_id = getvariable('run')
order by judge, criterion;
