//! Writes a small archive to try zarrplan on: `sample_archive FOLDER`.
//!
//! It has the traits that trip converters up. Each daily file counts time from its own midnight and packs
//! temperature with its own scale and offset.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const DAYS: usize = 14;
const HOURS: usize = 24;
const ROWS: usize = 181;
const COLUMNS: usize = 360;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("usage: sample_archive FOLDER")?);
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for day in 1..=DAYS {
        let path = folder.join(format!("t2m_2024-01-{day:02}.nc"));
        write_day(&path, day).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Warm tropics, a sun that circles the globe, and waves that drift east.
fn kelvin(days: f64, latitude: f64, longitude: f64) -> f64 {
    let (north, east) = (latitude.to_radians(), longitude.to_radians());
    let sun = -4.0 * (TAU * days + east).cos();
    let waves: f64 = (1..=5).map(f64::from).map(|k| 6.0 / k * (k * k * (east + north.sin()) - k * days).sin()).sum();
    250.0 + north.cos() * (48.0 + sun + waves)
}

fn write_day(path: &Path, day: usize) -> Result<()> {
    let hours: Vec<f64> = (0..HOURS).map(|hour| hour as f64).collect();
    let latitudes: Vec<f64> = (0..ROWS).map(|row| 90.0 - row as f64).collect();
    let longitudes: Vec<f64> = (0..COLUMNS).map(|column| column as f64).collect();

    let mut file = netcdf::create(path)?;
    file.add_attribute("title", "Made-up weather")?;
    let epoch = format!("hours since 2024-01-{day:02}");
    for (name, values, units) in
        [("time", &hours, epoch.as_str()), ("lat", &latitudes, "degrees_north"), ("lon", &longitudes, "degrees_east")]
    {
        file.add_dimension(name, values.len())?;
        let mut coordinate = file.add_variable::<f64>(name, &[name])?;
        coordinate.put_attribute("units", units)?;
        coordinate.put_values(values, ..)?;
    }

    let mut field = Vec::with_capacity(HOURS * ROWS * COLUMNS);
    for hour in &hours {
        for &latitude in &latitudes {
            field.extend(longitudes.iter().map(|&longitude| kelvin(day as f64 + hour / 24.0, latitude, longitude)));
        }
    }
    let low = field.iter().copied().fold(f64::INFINITY, f64::min);
    let high = field.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (scale, offset) = ((high - low) / 65532.0, (high + low) / 2.0);
    let counts: Vec<i16> = field.iter().map(|value| ((value - offset) / scale).round() as i16).collect();

    let mut t2m = file.add_variable::<i16>("t2m", &["time", "lat", "lon"])?;
    t2m.set_chunking(&[1, ROWS, COLUMNS])?;
    t2m.set_compression(1, true)?;
    t2m.set_fill_value(-32767_i16)?;
    t2m.put_attribute("units", "K")?;
    t2m.put_attribute("scale_factor", scale)?;
    t2m.put_attribute("add_offset", offset)?;
    Ok(t2m.put_values(&counts, ..)?)
}
