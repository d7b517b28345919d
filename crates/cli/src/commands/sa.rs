//! `ibscope sa`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use ibscope_fabric::local::Need;
use ibscope_fabric::{Address, printable, sa};
use ibscope_wire::mad::Class;
use ibscope_wire::sa::Query;
use ibscope_wire::{Declared, Gid, Lid};

use super::query::{failed, print_dump, print_list};
use crate::options::{self, AccessOptions, DumpFormat, FormatOptions};
use crate::outcome::Outcome;
use crate::stderr::warn;
use ibscope_core::{Connection, Error};
use ibscope_output::attributes::Dump;

/// The time-out covers the making and sending of a whole table.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(4);

/// Ask the subnet administrator for records
#[derive(Args)]
#[command(after_help = "\
The default --timeout of this command is 4s, because one reply may be a whole table.

Examples:
  ibscope sa --list                        the records; add a name to see its fields
  ibscope sa NodeRecord NodeType=switch
  ibscope sa PathRecord SLID=1 DLID=12 --json")]
pub(super) struct Sa {
    /// The record's name, such as NodeRecord, or its short name in saquery
    #[arg(required_unless_present = "list")]
    record: Option<String>,

    /// Only records that have these values
    #[arg(value_name = "FIELD=VALUE", conflicts_with = "list")]
    fields: Vec<String>,

    /// List the records, or the fields of one record
    #[arg(long)]
    list: bool,

    /// Show the bytes in hexadecimal, with keys zeroed
    #[arg(long)]
    raw: bool,

    /// Ask at this LID instead of the subnet manager's
    #[arg(long)]
    lid: Option<Lid>,

    /// Ask at this GID, which also works on RoCE
    #[arg(long)]
    gid: Option<Gid>,

    /// The SM_Key, for records that only trusted users see. Other users can see your command line,
    /// so prefer --sm-key-file or the environment variable
    #[arg(long, value_name = "KEY", env = "IBSCOPE_SM_KEY", hide_env_values = true)]
    sm_key: Option<String>,

    /// A file that holds the SM_Key
    #[arg(long, value_name = "FILE")]
    sm_key_file: Option<PathBuf>,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    access: AccessOptions,
}

impl Sa {
    pub(super) fn run(mut self) -> Result<Outcome> {
        let named = self.record.as_deref().map(|name| {
            Query::named(name).with_context(|| {
                format!("{} is not a record; ibscope sa --list names them", printable(name))
            })
        });
        let Some(mut query) = named.transpose()?.filter(|_| !self.list) else {
            let records = Declared::all().filter(|record| {
                record.class == Class::Administration && Query::named(record.layout.name).is_some()
            });
            return print_list(records, self.record.as_deref(), self.format.get());
        };
        let hint = format!("see ibscope sa --list {}", query.layout().name);
        for field in &self.fields {
            let (name, value) = field
                .split_once('=')
                .with_context(|| format!("{} is not FIELD=VALUE", printable(field)))?;
            query = query
                .matching(name.trim(), value)
                .map_err(|error| anyhow::anyhow!("{error}; {hint}"))?;
        }
        let sm_key = options::key("SM_Key", self.sm_key_file.as_deref(), self.sm_key.as_deref())?;

        self.access.timeout.get_or_insert(DEFAULT_TIMEOUT);
        let mut connection = self.access.connect(if self.gid.is_some() {
            Need::Gids
        } else {
            Need::Administration
        })?;
        let at = self.address(&mut connection)?;
        let answer =
            connection.run("asking", async |client| sa::ask(client, &at, &query, sm_key).await);
        connection.check()?;
        let table = match answer {
            Ok(table) => table,
            Err(error) => return failed(&error),
        };
        print_dump(
            &Dump::of_table(query.layout(), &at.to_string(), &table),
            self.format.get(),
            self.raw,
        )?;
        if !table.is_whole {
            warn(
                "the reply was cut to one packet, as it is under ibsim, so there may be more records",
            );
        }
        Ok(Outcome::Fine)
    }

    fn address(&self, connection: &mut Connection) -> Result<Address> {
        let (manager, sl) = connection.manager.unzip();
        let mut at = match (self.gid, self.lid.or(manager)) {
            (Some(gid), _) => Address::global(gid),
            (None, Some(lid)) => Address::gsi(lid),
            (None, None) => {
                let found = connection
                    .run("finding the subnet manager", sa::locate)
                    .map_err(|error| Error::Unreachable(error.to_string()))?;
                return Ok(found.ok_or_else(|| {
                    Error::Unreachable("no subnet manager has configured the local port".into())
                })?);
            }
        };
        (at.lid, at.sl) = (self.lid.or(manager).unwrap_or_default(), sl.unwrap_or(0));
        Ok(at)
    }
}
