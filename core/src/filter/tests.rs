//! Pipelines against encoders written from the filters' definitions. The Python tests read files from real writers.

use std::io::Write;

use super::*;
use crate::dataset::DataType;

fn shuffled(bytes: &[u8], size: usize) -> Vec<u8> {
    let whole = bytes.len() / size * size;
    let planes = (0..size).flat_map(|byte| bytes[..whole].iter().skip(byte).step_by(size));
    planes.chain(&bytes[whole..]).copied().collect()
}

fn encode(filter: &Filter, bytes: &[u8]) -> Vec<u8> {
    let level = flate2::Compression::fast();
    match filter {
        Filter::Shuffle(size) => shuffled(bytes, *size),
        Filter::Fletcher32 => [bytes, &hdf5_reader::checksum::fletcher32(bytes).to_le_bytes()].concat(),
        Filter::Crc32c => [bytes, &crc32c::crc32c(bytes).to_le_bytes()].concat(),
        Filter::Zlib(_) => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
        Filter::Gzip(_) => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
        Filter::Zstd(_) => ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest),
        other => unreachable!("{other}"),
    }
}

#[test]
fn any_pipeline_gives_back_its_elements() {
    let (mut random, mut decoder) = (fastrand::Rng::with_seed(1), Decoder::default());
    for _ in 0..300 {
        let dtype = random.choice([DataType::UInt8, DataType::Int16, DataType::Float32, DataType::Float64]).unwrap();
        let (size, count, big_endian) = (dtype.size(), random.usize(1..1500), random.bool());
        let field = (random.u8(..4) == 0).then(|| Field { record_size: size + 3, offset: random.usize(..=3), size });
        let record_size = field.map_or(size, |field| field.record_size);
        let records: Vec<u8> = (0..count * record_size).map(|_| random.u8(..8)).collect();
        let mut expected = Vec::<u8>::new();
        for record in records.chunks(record_size) {
            let element = record[field.map_or(0, |field| field.offset)..][..size].iter();
            if big_endian { expected.extend(element.rev()) } else { expected.extend(element) }
        }

        let choices = [
            Filter::Shuffle(record_size),
            Filter::Fletcher32,
            Filter::Crc32c,
            Filter::Zlib(1),
            Filter::Gzip(1),
            Filter::Zstd(1),
        ];
        let filters: Vec<Filter> = (0..random.usize(..4)).map(|_| random.choice(&choices).unwrap().clone()).collect();
        let mask = if random.bool() { random.u32(..8) } else { 0 };
        let applied = filters.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 0);
        let stored = applied.fold(records, |bytes, (_, filter)| encode(filter, &bytes));

        let encoding = Encoding { filters, big_endian, field, ..Encoding::default() };
        let mut out = vec![0xff_u8; expected.len()];
        decoder.decode(&encoding, dtype, mask, &stored, &mut out).unwrap();
        assert_eq!(out, expected, "{encoding:?}, mask {mask}");
        out.extend(vec![0; size]);
        assert!(decoder.decode(&encoding, dtype, mask, &stored, &mut out).is_err(), "a short chunk passed");
    }
}

#[test]
fn a_checksum_catches_a_changed_bit() {
    for filter in [Filter::Fletcher32, Filter::Crc32c] {
        let mut stored = encode(&filter, &[1, 2, 3, 4, 5]);
        stored[2] ^= 4;
        let encoding = Encoding { filters: vec![filter], ..Encoding::default() };
        let error = Decoder::default().decode(&encoding, DataType::UInt8, 0, &stored, &mut [0; 5]).unwrap_err();
        assert!(error.0.contains("checksum"), "{error}");
    }
}

#[test]
fn noise_is_an_error_or_decodes_and_never_panics() {
    let (mut random, mut decoder) = (fastrand::Rng::with_seed(2), Decoder::default());
    for _ in 0..20_000 {
        let id = random.choice([1, 2, 3, 4, 5, 6, 307, 32000, 32001, 32004, 32008, 32015]).unwrap();
        let values: Vec<u32> = (0..random.choice([4, 5, 8, 20]).unwrap()).map(|_| random.u32(..9)).collect();
        let stored: Vec<u8> = (0..random.usize(..48)).map(|_| if random.bool() { 0 } else { random.u8(..) }).collect();
        let encoding = Encoding { filters: vec![Filter::from_hdf5(id, None, &values, 4)], ..Encoding::default() };
        if let Err(error) = decoder.decode(&encoding, DataType::Float32, 0, &stored, &mut [0; 32]) {
            assert!(error.0.starts_with("it"), "{error}");
        }
    }
}
