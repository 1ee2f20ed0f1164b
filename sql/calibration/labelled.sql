-- One row per label, from the table `labels` (case_id, given), whose case was judged. After _prepare.sql.

select judged.*, given from judged join labels using (case_id) order by case_id;
