import module java.base;

/** One table as export_columns.py wrote it. */
record Columns(Path folder, String table) {
    long[] longs(String column) throws IOException {
        LongBuffer values = bytes(column).asLongBuffer();
        return LongBuffer.allocate(values.remaining()).put(values).array();
    }

    /** Of a column of strings, their places in its {@link #dictionary}. */
    int[] ints(String column) throws IOException {
        IntBuffer values = bytes(column).asIntBuffer();
        return IntBuffer.allocate(values.remaining()).put(values).array();
    }

    double[] doubles(String column) throws IOException {
        DoubleBuffer values = bytes(column).asDoubleBuffer();
        return DoubleBuffer.allocate(values.remaining()).put(values).array();
    }

    List<String> dictionary(String column) throws IOException {
        return Files.readAllLines(folder.resolve(table + "." + column + ".txt"));
    }

    /** Each row's string in an engine's own form. Equal strings share one object. */
    <T> T[] strings(String column, Function<String, T> convert, IntFunction<T[]> newArray) throws IOException {
        List<T> distinct = dictionary(column).stream().map(convert).toList();
        return Arrays.stream(ints(column)).mapToObj(distinct::get).toArray(newArray);
    }

    private ByteBuffer bytes(String column) throws IOException {
        try (FileChannel file = FileChannel.open(folder.resolve(table + "." + column))) {
            return file.map(FileChannel.MapMode.READ_ONLY, 0, file.size()).order(ByteOrder.nativeOrder());
        }
    }
}
