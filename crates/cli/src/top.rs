//! The terminal view. Another thread sweeps, and sends a [`Sheet`] for each sweep. This thread
//! draws the sheets and handles keys.

mod draw;
mod host;
mod planes;
pub(crate) mod sheet;
mod state;

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use sheet::Sheet;
pub(crate) use state::{Order, State};

use ibscope_core::Stop;

/// How long to wait for a key before looking for a new sheet or a signal.
const KEY_WAIT: Duration = Duration::from_millis(100);

/// Runs until the user quits or a signal comes, and leaves the terminal as it was.
pub(crate) fn show(state: State, sheets: &Receiver<Result<Sheet>>, stop: &Stop) -> Result<()> {
    let outcome = ratatui::try_init()
        .context("cannot set the terminal up")
        .and_then(|mut terminal| run(&mut terminal, state, sheets, stop));
    // This fails only if the terminal is gone, and then the error cannot be shown.
    _ = ratatui::try_restore();
    outcome
}

fn run(
    terminal: &mut DefaultTerminal,
    mut state: State,
    sheets: &Receiver<Result<Sheet>>,
    stop: &Stop,
) -> Result<()> {
    // `event::read` never returns after the terminal hangs up, so it runs on a detached thread.
    let (sender, events) = mpsc::channel();
    thread::spawn(move || while sender.send(event::read()).is_ok() {});
    let mut has_changed = true;
    while !stop.is_requested() && !state.has_quit {
        if std::mem::take(&mut has_changed) {
            terminal.draw(|frame| draw::screen(frame, &mut state))?;
        }
        if let Ok(event) = events.recv_timeout(KEY_WAIT) {
            if let Event::Key(key) = event? {
                state.press(key);
            }
            has_changed = true;
        }
        match sheets.try_recv() {
            Ok(sheet) => state.receive(sheet.map_err(|error| format!("{error:#}"))),
            Err(TryRecvError::Empty) => continue,
            Err(TryRecvError::Disconnected) => break,
        }
        has_changed = true;
    }
    Ok(())
}
