-- The tables that libnccl-env-postgres.so reads, in version 1. Run it once:
--     psql -v ON_ERROR_STOP=1 -f postgres-schema.sql DATABASE
-- A second run fails, and changes nothing.
BEGIN;

CREATE SCHEMA weft;

CREATE TABLE weft.schema_version (version integer NOT NULL);
CREATE UNIQUE INDEX ON weft.schema_version ((true));
INSERT INTO weft.schema_version VALUES (1);

-- A row is for one cluster and one job, or for all with '*'. In its host, * stands for any text and
-- ? for one character.
CREATE TABLE weft.settings (
    cluster text NOT NULL DEFAULT '*'
        CONSTRAINT cluster_is_a_name_or_one_star CHECK (cluster ~ '^(\*|[^*]+)$'),
    host text NOT NULL DEFAULT '*'
        CONSTRAINT host_has_no_wildcard_but_star_and_question_mark CHECK (host ~ '^[[:alnum:]_.*?-]+$'),
    job text NOT NULL DEFAULT '*'
        CONSTRAINT job_is_a_name_or_one_star CHECK (job ~ '^(\*|[^*]+)$'),
    name text NOT NULL
        CONSTRAINT name_starts_with_nccl_weft_or_shmem CHECK (name ~ '^(NCCL|WEFT|SHMEM)_[A-Z0-9_]+$'),
    value text NOT NULL,
    note text,
    PRIMARY KEY (cluster, host, job, name)
);

-- For each name, the row that fits best: one that names the job, then the host pattern with the
-- most plain characters, then one that names the cluster.
CREATE FUNCTION weft.settings_for(for_cluster text, for_host text, for_job text)
RETURNS SETOF weft.settings LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (s.name) s.*
    FROM weft.settings AS s, translate(replace(s.host, '_', '!_'), '*?', '%_') AS pattern
    WHERE s.cluster IN ('*', for_cluster)
      AND s.job IN ('*', for_job)
      AND (for_host ILIKE pattern ESCAPE '!' OR split_part(for_host, '.', 1) ILIKE pattern ESCAPE '!')
    ORDER BY s.name, s.job = '*', length(translate(s.host, '*?', '')) DESC, s.cluster = '*',
             s.host COLLATE "C" DESC
$$;

COMMIT;
