//! Hands the `cortex_` functions and a limit to SQLite. sqlx has no API for that, so it takes unsafe code.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;

use libsqlite3_sys::{self as ffi, sqlite3_context, sqlite3_value};
use sqlx::sqlite::LockedSqliteHandle;

use super::cell::Cell;
use super::decimal::RunningSum;
use super::functions::{Finalizer, OVERFLOW, SCALARS, Scalar, TOTALS};

/// Deterministic lets SQLite work a call on constants out once.
const FLAGS: c_int = ffi::SQLITE_UTF8 | ffi::SQLITE_DETERMINISTIC | ffi::SQLITE_DIRECTONLY;

pub(super) fn all(handle: &mut LockedSqliteHandle<'_>) -> Result<(), sqlx::Error> {
    let database = handle.as_raw_handle().as_ptr();
    let scalars = SCALARS.iter().map(|(name, arity, body)| {
        let body = ptr::from_ref(body).cast_mut().cast::<c_void>();
        // SAFETY: the handle is locked, the name and the body are static, and `call` reads the body as a `Scalar`.
        unsafe {
            ffi::sqlite3_create_function_v2(database, name.as_ptr(), *arity, FLAGS, body, Some(call), None, None, None)
        }
    });
    let totals = TOTALS.iter().map(|(name, finisher)| {
        let finisher = ptr::from_ref(finisher).cast_mut().cast::<c_void>();
        // SAFETY: as above, with `finish` reading a `Finalizer`.
        unsafe {
            ffi::sqlite3_create_window_function(
                database,
                name.as_ptr(),
                1,
                FLAGS,
                finisher,
                Some(step),
                Some(finish),
                Some(finish),
                Some(step_back),
                None,
            )
        }
    });
    match scalars.chain(totals).find(|code| *code != ffi::SQLITE_OK) {
        Some(code) => Err(sqlx::Error::Protocol(format!("SQLite refused a function, with code {code}"))),
        None => Ok(()),
    }
}

/// A longer string, blob or row fails its statement before it is read.
pub(super) fn limit_length(handle: &mut LockedSqliteHandle<'_>, bytes: c_int) {
    // SAFETY: the handle is locked.
    unsafe { ffi::sqlite3_limit(handle.as_raw_handle().as_ptr(), ffi::SQLITE_LIMIT_LENGTH, bytes) };
}

unsafe extern "C" fn call(context: *mut sqlite3_context, count: c_int, arguments: *mut *mut sqlite3_value) {
    // SAFETY: SQLite passes as many values as the function was registered with, one or two, which live for this call.
    unsafe {
        let body = *ffi::sqlite3_user_data(context).cast::<Scalar>();
        let second = if count > 1 { read(*arguments.add(1)) } else { Cell::Null };
        answer(context, body(read(*arguments), second).unwrap_or(Cell::Null));
    }
}

unsafe extern "C" fn step(context: *mut sqlite3_context, _count: c_int, arguments: *mut *mut sqlite3_value) {
    // SAFETY: SQLite gives zeroed memory of this size, which is a valid `RunningSum` but may be aligned to 8 bytes only.
    unsafe {
        let state = ffi::sqlite3_aggregate_context(context, size_of::<RunningSum>() as c_int).cast::<RunningSum>();
        if state.is_null() {
            return ffi::sqlite3_result_error_nomem(context);
        }
        let mut total = state.read_unaligned();
        total.add(&read(*arguments));
        state.write_unaligned(total);
    }
}

/// Only a frame that slides takes rows back out, and a query's windows are whole partitions.
unsafe extern "C" fn step_back(context: *mut sqlite3_context, _count: c_int, _arguments: *mut *mut sqlite3_value) {
    // SAFETY: the context is SQLite's own, and it copies the message.
    unsafe { ffi::sqlite3_result_error(context, c"a sliding frame is not supported".as_ptr(), -1) }
}

unsafe extern "C" fn finish(context: *mut sqlite3_context) {
    // SAFETY: asked for no bytes, SQLite gives the memory that `step` wrote, or null if there was no row.
    unsafe {
        let state = ffi::sqlite3_aggregate_context(context, 0).cast::<RunningSum>();
        let total = if state.is_null() { RunningSum::default() } else { state.read_unaligned() };
        answer(context, (*ffi::sqlite3_user_data(context).cast::<Finalizer>())(total));
    }
}

/// # Safety
/// `value` is an argument of the current call, and the result does not outlive that call.
unsafe fn read<'a>(value: *mut sqlite3_value) -> Cell<'a> {
    // SAFETY: the text is fetched before its length, as SQLite asks, and stays put while nothing converts the value.
    unsafe {
        match ffi::sqlite3_value_type(value) {
            ffi::SQLITE_INTEGER => Cell::Integer(ffi::sqlite3_value_int64(value)),
            ffi::SQLITE_FLOAT => Cell::Real(ffi::sqlite3_value_double(value)),
            ffi::SQLITE_TEXT => {
                let start = ffi::sqlite3_value_text(value);
                if start.is_null() {
                    return Cell::Null;
                }
                let bytes = std::slice::from_raw_parts(start, ffi::sqlite3_value_bytes(value) as usize);
                std::str::from_utf8(bytes).map_or(Cell::Null, |text| Cell::Text(text.into()))
            }
            _ => Cell::Null,
        }
    }
}

/// # Safety
/// `context` is that of the current call.
unsafe fn answer(context: *mut sqlite3_context, result: Cell<'_>) {
    // SAFETY: each pointer comes with its length, and SQLite copies what it points to before it returns.
    unsafe {
        match result {
            Cell::Null => ffi::sqlite3_result_null(context),
            Cell::Integer(number) => ffi::sqlite3_result_int64(context, number),
            Cell::Real(number) if number.is_finite() => ffi::sqlite3_result_double(context, number),
            Cell::Real(_) | Cell::Overflow => {
                ffi::sqlite3_result_error(context, OVERFLOW.as_ptr().cast(), OVERFLOW.len() as c_int)
            }
            Cell::Text(text) => {
                let (start, length) = (text.as_ptr().cast(), text.len() as u64);
                ffi::sqlite3_result_text64(context, start, length, ffi::SQLITE_TRANSIENT(), ffi::SQLITE_UTF8 as u8);
            }
        }
    }
}
