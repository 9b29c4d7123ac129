-- A record is the JSON that the other engine and backups hold. Keys are bytes,
-- so that their order and content never depend on the database's locale.

-- What would otherwise take a scan, in one row.
create table ca_head (
	one           boolean primary key default true check (one),
	chain_version bigint not null default 0,
	revision      bigint not null default 0,
	waiting       bigint not null default 0 check (waiting >= 0),
	marks         text   not null default '{}'
);
insert into ca_head default values;

create table ca_chain (
	one    boolean primary key default true check (one),
	record text not null default '{}'
);
insert into ca_chain default values;

create sequence ca_node_versions;
create table ca_nodes (
	key     bytea primary key,
	version bigint  not null default nextval('ca_node_versions'),
	waiting boolean not null,
	record  text    not null
) with (toast_tuple_target = 8160); -- a certificate does not compress, and is quicker to read in place
create index ca_nodes_waiting on ca_nodes (key) where waiting;

create table ca_revocations (key bytea primary key, record text not null);

-- prune_at is in Unix seconds, and null for an entry that stays.
create table ca_tokens (key bytea primary key, prune_at bigint, record text not null);
create index ca_tokens_prune_at on ca_tokens (prune_at) where prune_at is not null;

create table ca_events (key bigint primary key, record text not null);
create table ca_refusals (key bigint primary key, name bytea not null, record text not null);

-- Each process's latest commit, for when its acknowledgement is lost.
create table ca_writers (id text primary key, batch bigint not null, at timestamptz not null default now());
